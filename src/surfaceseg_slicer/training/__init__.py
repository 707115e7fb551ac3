"""The Train tab, and the background processes that it starts and watches."""
