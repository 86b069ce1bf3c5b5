"""Guests, their invitations and keys, and their disk quota."""
