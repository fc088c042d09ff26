"""Long runs in which servers are killed and replies are lost."""
