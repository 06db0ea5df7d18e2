#!/bin/sh
# Gives a new Garage a layout of one node, and mayfly's key. Does only what is still to be done.
set -eu

# admin CALL [CURL OPTION]...
admin() {
    call=$1
    shift
    echo "Authorization: Bearer $ADMIN_TOKEN" |
        curl --fail --silent --show-error --noproxy '*' --header @- "$@" "http://s3:3903/v2/$call"
}

status=$(admin GetClusterStatus --retry 120 --retry-delay 1 --retry-all-errors --no-show-error) || {
    echo "Garage does not answer, or refuses the token: see \`docker compose logs s3\`" >&2
    exit 1
}

if echo "$status" | grep -q '"layoutVersion": *0'; then
    node=$(echo "$status" | grep -oE '[0-9a-f]{64}')
    # The capacity only weighs nodes against each other.
    admin UpdateClusterLayout --output /dev/null \
        --json '{"roles": [{"id": "'"$node"'", "zone": "here", "capacity": 1000000000000, "tags": []}]}'
    admin ApplyClusterLayout --output /dev/null --json '{"version": 1}'
fi

if ! admin ListKeys | grep -q "$ACCESS_KEY"; then
    admin ImportKey --output /dev/null \
        --json '{"name": "mayfly", "accessKeyId": "'"$ACCESS_KEY"'", "secretAccessKey": "'"$SECRET_KEY"'"}'
fi
admin "UpdateKey?id=$ACCESS_KEY" --output /dev/null --json '{"allow": {"createBucket": true}}'
