import asyncio
import socket
from contextlib import ExitStack

from ssetape import Replayer
from ssetape.system import loop, sockets
from tests.support import WEATHER, connect, posix_only, request_bytes


def test_a_connection_ends_with_its_loop(stack):
    ours, theirs = map(stack.enter_context, socket.socketpair())
    kept = []  # or the garbage collector would close it

    async def main():
        kept.append(await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=ours))

    loop.run(main())
    theirs.settimeout(20)
    assert theirs.recv(1) == b""


def test_the_loop_watches_more_sockets_than_one_select_takes_on_windows(stack):
    sockets.allow_many()
    pairs = [tuple(map(stack.enter_context, socket.socketpair())) for _ in range(600)]

    async def main():
        streams = [await asyncio.open_connection(sock=ours) for ours, _ in pairs]
        reads = asyncio.gather(*(reader.readline() for reader, _ in streams))
        await asyncio.sleep(0.05)
        for number, (_, theirs) in enumerate(pairs):
            theirs.sendall(b"%d\n" % number)
        lines = await asyncio.wait_for(reads, 60)
        for _, writer in streams:
            writer.close()
            await writer.wait_closed()
        return lines

    assert list(map(int, loop.run(main()))) == list(range(600))


@posix_only("Windows has no limit to raise")
def test_a_server_of_the_api_is_not_held_to_the_256_open_files_of_macos(stack):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    with Replayer(WEATHER, match="closest", speed="max") as replayer, ExitStack() as open_peers:
        for _ in range(150):
            peer = open_peers.enter_context(connect(replayer.url))
            peer.send(request_bytes())
            assert peer.read().status == 200
