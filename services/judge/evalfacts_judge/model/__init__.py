"""The model judge: what it is shown, how it is called, and how its reply is read."""
