"""What a job is doing: its recorded history, and the page and metrics made from that."""
