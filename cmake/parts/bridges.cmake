# zlib gives MCAP its checksum. libmosquitto is loaded at run time, so only its header is needed.
wg_packages(wg_node zlib)
option(WG_MQTT "Build the MQTT bridge, if libmosquitto is there" ON)
find_path(MOSQUITTO_INCLUDE mosquitto.h)
if(WG_MQTT AND MOSQUITTO_INCLUDE)
  target_include_directories(wg_node SYSTEM PRIVATE ${MOSQUITTO_INCLUDE})
  target_compile_definitions(wg_node PRIVATE WG_HAVE_MQTT)
endif()
