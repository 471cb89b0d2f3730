"""From captured packets to flows: the file formats, the headers inside a frame, and the meter."""
