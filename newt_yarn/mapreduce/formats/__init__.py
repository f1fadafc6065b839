"""How bytes become rows. The client's survey and the workers' reading share this, so they cannot disagree."""
