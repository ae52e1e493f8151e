"""Driving Libreswan."""
