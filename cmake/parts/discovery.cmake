# CZMQ lists the network interfaces that beacons go out on.
wg_packages(wg_node libczmq)
