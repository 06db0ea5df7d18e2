/* The host's ferry, against a guest that says anything. All that it opens goes when it is cleared.
 */
#include "lib/wire/ferry.h"

#include <signal.h>
#include <sys/socket.h>

#include "lib/wire/packet.h"
#include "tests/fuzz/fuzz.h"

#define PIECE_BYTES 64

void fuzz_ferry(struct cursor in)
{
    signal(SIGPIPE, SIG_IGN);
    struct error err;
    struct ferry ferry;
    int line[2];
    int ferrys_end;
    AUTO_CLOSE int keepers_end = -1;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, line) == 0);
    REQUIRE(packet_pair(&keepers_end, &ferrys_end, &err));
    ferry_init(&ferry, FERRY_HOST, line[0], ferrys_end);
    bool is_well = true;
    while (is_well && in.left > 0) {
        struct cursor piece = fuzz_take(&in, PIECE_BYTES);
        REQUIRE(write(line[1], piece.next, piece.left) == (ssize_t)piece.left);
        is_well = ferry_turn(&ferry, 0, &err);
    }
    if (!is_well) {
        fuzz_check_error(&err);
    }
    ferry_clear(&ferry);
    close(line[1]);
    AUTO_CLOSE int lowest_free = dup(keepers_end);
    REQUIRE(lowest_free == line[0]);
}
