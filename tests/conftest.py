import signal

# A shell starts background jobs with Ctrl-C ignored, and every process of the tests would inherit
# that. A handler is not inherited.
signal.signal(signal.SIGINT, signal.default_int_handler)
