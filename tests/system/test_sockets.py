import socket

from ssetape.system import sockets


def test_the_system_takes_the_option_that_makes_a_reset():
    """A refusal is ignored, and Wine cannot show the reset itself."""
    with socket.socket() as connection:
        sockets.reset_on_close(connection)
        linger = connection.getsockopt(socket.SOL_SOCKET, socket.SO_LINGER, 8)
    is_on, seconds = linger[: len(linger) // 2], linger[len(linger) // 2 :]
    assert any(is_on) and not any(seconds)
