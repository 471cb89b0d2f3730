"""An OpenFlow 1.3 controller. Every module here but `tracker` needs os-ken, from the extra `sdn`."""
