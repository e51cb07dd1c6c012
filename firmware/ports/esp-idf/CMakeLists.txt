set(blob_root ${CMAKE_CURRENT_LIST_DIR})
if(NOT CMAKE_BUILD_EARLY_EXPANSION)
    include(${blob_root}/ota/ota.cmake)
endif()
if(CONFIG_BLOB_FLEET)
    list(APPEND blob_sources esp-idf/http.c)
endif()

set(needs esp_http_client mbedtls nvs_flash)
if(NOT IDF_TARGET STREQUAL "linux")
    list(APPEND needs bootloader_support esp_netif)
endif()

idf_component_register(SRCS ${blob_sources} esp-idf/system.c
                       INCLUDE_DIRS include
                       PRIV_INCLUDE_DIRS ota esp-idf
                       REQUIRES esp_event esp_partition
                       PRIV_REQUIRES ${needs})
idf_build_get_property(project_dir PROJECT_DIR)
blob_configure(${COMPONENT_LIB} ${project_dir})
