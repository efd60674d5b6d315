/* Waits for a slow server, which is outside the job, on the loopback port given as its argument. */
#include "common.h"
#include <arpa/inet.h>

NAMED void fetch_quote(int server) {
  char byte = 0;
  CHECK(send(server, &byte, 1, 0) == 1 && recv(server, &byte, 1, 0) == 1);
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}, {0}};
  int server = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(connect(server, (struct sockaddr *)&address, sizeof address) == 0);
  UNTIL_STOPPED fetch_quote(server);
}
