from natsbus.offers.process import main

main()
