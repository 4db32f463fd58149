"""What is built on loading: the audit, packing, configs and the command."""
