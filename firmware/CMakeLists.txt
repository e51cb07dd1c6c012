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
    target_include_directories(blob_receiver PUBLIC adapters ports/flash ports/runtimes)
endif()
target_compile_features(blob_receiver PUBLIC c_std_99)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    # So that --gc-sections drops the functions that a board never calls.
    target_compile_options(blob_receiver PRIVATE -ffunction-sections -fdata-sections)
endif()
if(TARGET pico_flash) # for blob_pico_flash.h
    target_link_libraries(blob_receiver INTERFACE pico_flash hardware_flash)
endif()

# Many projects give the CPU's flags to the firmware's target alone. So once all targets are known,
# the library takes the -m options of the first one that links to it.
function(blob_take_cpu_flags)
    set(folders ${CMAKE_SOURCE_DIR})
    while(folders)
        list(POP_FRONT folders folder)
        get_directory_property(inner DIRECTORY ${folder} SUBDIRECTORIES)
        get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
        list(APPEND folders ${inner})
        foreach(target ${targets})
            get_target_property(libraries ${target} LINK_LIBRARIES)
            if("blob_receiver" IN_LIST libraries)
                target_compile_options(blob_receiver PRIVATE
                    "$<FILTER:$<TARGET_PROPERTY:${target},COMPILE_OPTIONS>,INCLUDE,^(-m|--target=)>")
                return()
            endif()
        endforeach()
    endwhile()
endfunction()
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
    cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL blob_take_cpu_flags)
endif()

# Without any flags, Arm's GCC writes code for ARMv4T, which links and then faults on a Cortex-M.
option(BLOB_ARMV4T "The CPU really is an ARMv4T" OFF)
if(NOT BLOB_ARMV4T)
    file(GENERATE OUTPUT cpu_check.c CONTENT "#ifdef __ARM_ARCH_4T__
#error \"blob_receiver did not get your CPU's flags. Put -mcpu=... in CMAKE_C_FLAGS, or give it to target_compile_options(blob_receiver PRIVATE ...).\"
#endif
typedef int blob_cpu_is_known;\n")
    target_sources(blob_receiver PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/cpu_check.c)
endif()
