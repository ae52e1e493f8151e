"""The stand-alone agent of the OVN profile."""
