"""rimegate: an edge gateway for freezers and field sensors."""
