/* Prints the bytes per second that one core seals with mbedTLS's ChaCha20-Poly1305, in pieces the
 * size of a TLS record. */
#include <mbedtls/chachapoly.h>
#include <stdio.h>
#include <time.h>

int main(void)
{
    enum { PIECES = 4096 };
    static unsigned char key[32], nonce[12], tag[16], piece[16 << 10];
    mbedtls_chachapoly_context cipher;
    mbedtls_chachapoly_init(&cipher);
    int failed = mbedtls_chachapoly_setkey(&cipher, key);
    clock_t start = clock();
    for (int i = 0; i < PIECES; i++)
        failed |= mbedtls_chachapoly_encrypt_and_tag(&cipher, sizeof piece, nonce, NULL, 0, piece,
                                                     piece, tag);
    printf("%f\n", (double)sizeof piece * PIECES * CLOCKS_PER_SEC / (double)(clock() - start));
    return failed != 0;
}
