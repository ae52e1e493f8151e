"""Tells clients that policies take the AES-CCM and AES-GCM ciphers."""

from neutron_lib.api import extensions
from neutron_lib.api.definitions import vpn_aes_ccm_gcm


class Vpn_aes_ccm_gcm(extensions.APIExtensionDescriptor):
    api_definition = vpn_aes_ccm_gcm
