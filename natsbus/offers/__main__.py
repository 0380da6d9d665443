from natsbus.offers.serving import main

main()
