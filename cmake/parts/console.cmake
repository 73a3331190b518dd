# The library is loaded at run time, so the build needs only its header.
find_path(MICROHTTPD_INCLUDE microhttpd.h REQUIRED)
target_include_directories(wg_node SYSTEM PRIVATE ${MICROHTTPD_INCLUDE})

# Compiles the console's files into the table that node/console/assets.h declares.
file(GLOB assets CONFIGURE_DEPENDS node/console/assets/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
set(arrays "")
set(entries "")
foreach(asset ${assets})
  get_filename_component(name ${asset} NAME)
  string(MAKE_C_IDENTIFIER ${name} symbol)
  file(READ ${asset} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND arrays "static const uint8_t ${symbol}[] = {${bytes}};\n")
  string(APPEND entries "{\"/${name}\", {${symbol}, sizeof ${symbol}}}, ")
endforeach()
set(table ${CMAKE_BINARY_DIR}/generated/assets.c)
file(CONFIGURE OUTPUT ${table} CONTENT
  "#include \"node/console/assets.h\"\n${arrays}const wg_asset_t wg_assets[] = {${entries}{0}};\n")
target_sources(wg_node PRIVATE ${table})
