# The example board. docs/porting.md has the commands that build and run it.
cmake_minimum_required(VERSION 3.13)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m4 -mthumb -Os -ffunction-sections -fdata-sections")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(digits LANGUAGES C)

include(../app/app.cmake)
target_sources(digits.elf PRIVATE board.c flash.c)
target_link_options(digits.elf PRIVATE -T${CMAKE_CURRENT_SOURCE_DIR}/ast1030.ld)
