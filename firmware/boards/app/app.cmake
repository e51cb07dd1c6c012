# What the example boards share: the application, the receiver, and the part of BearSSL that it needs.
set(RECEIVER "" CACHE PATH "The folder that `blobtool sources --trust` wrote")
set(BEARSSL "" CACHE PATH "BearSSL's sources")
if(NOT EXISTS ${RECEIVER}/include/blob_keys.h OR NOT EXISTS ${BEARSSL}/inc/bearssl.h)
    message(FATAL_ERROR "Set RECEIVER to the output of `blobtool sources --trust`, "
                        "and BEARSSL to BearSSL's sources.")
endif()

# Only what SHA-256 and checking a P-256 signature need.
add_library(bearssl STATIC)
foreach(name
        codec/ccopy codec/dec32be codec/enc32be hash/sha2small ec/ec_p256_m31 ec/ec_secp256r1
        ec/ec_secp384r1 ec/ec_secp521r1 ec/ecdsa_i31_bits ec/ecdsa_i31_vrfy_raw int/i31_add
        int/i31_bitlen int/i31_decmod int/i31_decode int/i31_encode int/i31_fmont int/i31_iszero
        int/i31_modpow int/i31_montmul int/i31_muladd int/i31_ninv31 int/i31_rshift int/i31_sub
        int/i31_tmont int/i32_div32)
    target_sources(bearssl PRIVATE ${BEARSSL}/src/${name}.c)
endforeach()
target_include_directories(bearssl SYSTEM PUBLIC ${BEARSSL}/inc PRIVATE ${BEARSSL}/src)

set(CMAKE_C_STANDARD 99)
add_compile_options(-Wall -Wextra -Werror)
add_subdirectory(${RECEIVER} receiver)

add_executable(digits.elf ../app/main.c ../app/digits.c)
set_source_files_properties(../app/main.c PROPERTIES COMPILE_OPTIONS -Wno-unused-parameter)
target_include_directories(digits.elf PRIVATE . ../app)
target_link_libraries(digits.elf PRIVATE blob_receiver bearssl m)
target_link_options(digits.elf PRIVATE -nostartfiles --specs=nano.specs -Wl,--gc-sections)
