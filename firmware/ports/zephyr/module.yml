name: blob_receiver
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
