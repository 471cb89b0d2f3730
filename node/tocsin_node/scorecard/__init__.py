"""Whether the federation helps this site. The node measures it; `status`, the metrics and the console show it."""
