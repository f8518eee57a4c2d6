"""Sample recordings, shipped as data. The default store lives beside them in a checkout."""
