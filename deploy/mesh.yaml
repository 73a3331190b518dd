# The deployment file: one description of the whole mesh, the same on every host.
# While it is empty, the node finds the others on its LAN and carries what clients publish.
#
# After a change: wiregraph check /etc/wiregraph/mesh.yaml && systemctl reload wiregraph
# There is a worked example in /usr/share/doc/wiregraph/examples/fleet.
