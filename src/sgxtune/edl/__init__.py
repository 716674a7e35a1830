"""Reads and edits EDL files as `sgx_edger8r` understands them."""
