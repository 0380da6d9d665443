"""Copying a whole site out of JetStream and back in, for a backup, a restore or a migration."""
