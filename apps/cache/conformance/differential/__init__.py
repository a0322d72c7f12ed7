"""Sends the same requests to memcached and to another server, and compares the replies."""
