"""Planted breaks for each check, and the checks that need the built program or the manual."""
