"""What every package needs of the machine: durable files, a web server, the terminal and the base error."""
