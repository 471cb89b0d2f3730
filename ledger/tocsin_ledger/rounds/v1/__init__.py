"""The blobs of a version 1 round, and the sums that they prove. Nothing here writes one."""
