wg_packages(wg_node libmicrohttpd)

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
