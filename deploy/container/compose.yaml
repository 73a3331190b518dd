# A secured mesh of three nodes:
#   docker compose -f deploy/container/compose.yaml up -d --build
#   docker compose -f deploy/container/compose.yaml exec c wiregraph members
name: wiregraph

x-node: &node
  image: wiregraph
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

services:
  # Runs once: founds the mesh in a's volume, and leaves a token for each of the others.
  found:
    <<: *node
    build: {context: ../.., dockerfile: deploy/container/Containerfile}
    restart: "no"
    volumes: ["a:/var/lib/wiregraph", "tokens:/tokens"]
    entrypoint: [sh, -ec]
    command:
      - |
        [ -e /var/lib/wiregraph/credentials/identity.pem ] || wiregraph init --node a
        for node in b c; do
          [ -s /tokens/$$node ] || wiregraph invite $$node --address a:7640 > /tokens/$$node
        done
  a:
    <<: *node
    depends_on: {found: {condition: service_completed_successfully}}
    volumes: ["a:/var/lib/wiregraph"]
    command: run --lan --advertise a:7640
  b:
    <<: *node
    depends_on: {a: {condition: service_healthy}}
    volumes: ["b:/var/lib/wiregraph", "tokens:/tokens:ro"]
    command: run --lan --advertise b:7640 --token-file /tokens/b
  c:
    <<: *node
    depends_on: {a: {condition: service_healthy}}
    volumes: ["c:/var/lib/wiregraph", "tokens:/tokens:ro"]
    command: run --lan --advertise c:7640 --token-file /tokens/c

volumes: {a: {}, b: {}, c: {}, tokens: {}}
