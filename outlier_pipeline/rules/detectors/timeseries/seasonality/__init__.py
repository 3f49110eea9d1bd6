"""The numerical method of `seasonal`, on one ordered series of finite values."""
