/* Gives mbedTLS libsodium's ChaCha20-Poly1305, which uses the processor's vector instructions.
 *
 * mbedTLS protects each record through two public functions, and fast_cipher.c defines both, so
 * the dynamic linker prefers them. The handshake, the records and the bytes on the wire stay
 * mbedTLS's. It keeps its own cipher where it is linked statically or bound to itself, and in a
 * program that embeds a node, to which libwiregraph exports no such name. */
#pragma once

#include <stdbool.h>

/* Turns to libsodium if it gives mbedTLS's result for a trial record, and tells whether it did.
 * Until then the two functions do the work with mbedTLS's own steps. */
bool wg_fast_cipher_start(void);
