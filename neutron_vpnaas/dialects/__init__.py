"""How each IKE daemon spells the values of the API."""
