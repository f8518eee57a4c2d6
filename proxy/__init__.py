"""The recording proxy: forwards each arrival at once, and tees it to the store."""
