# The receiver as a static library:
#
#     add_subdirectory(blob_receiver)
#     target_link_libraries(your_firmware PRIVATE blob_receiver)
#
# Link your firmware to PSA Crypto or BearSSL as well, for blob_psa.h or blob_bearssl.h.
cmake_minimum_required(VERSION 3.13)
project(blob_receiver LANGUAGES C)

file(GLOB_RECURSE blob_sources CONFIGURE_DEPENDS src/*.c)
add_library(blob_receiver STATIC ${blob_sources})
target_include_directories(blob_receiver PUBLIC include PRIVATE src)
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/adapters) # `blobtool sources` puts these in include/
    target_include_directories(blob_receiver PUBLIC adapters)
endif()
target_compile_features(blob_receiver PUBLIC c_std_99)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    # So that --gc-sections drops the functions that a board never calls.
    target_compile_options(blob_receiver PRIVATE -ffunction-sections -fdata-sections)
endif()
