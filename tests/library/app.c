// Links two libraries through their headers, and prints what each call gives.

#include "nested.h"
#include "net.h"

#include <stdio.h>

int main(int argc, char **argv) {
  if (argc == 4 && (net_use_driver(argv[2]) || nested_use_driver(argv[3])))
    return 1;
  net_model *net;
  net_status status = net_open(&net, "no such folder");
  printf("%d %s\n", status == NET_BAD_WEIGHTS, net_error());
  if (net_open(&net, argv[1]) != NET_OK)
    return 2;

  const float x[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  float *y;
  int64_t rows, n = -1;
  status = net_forward(net, NULL, 2, 0.5f, &y, &rows);
  printf("%d %s\n", status == NET_BAD_ARGUMENT, net_error());
  status = net_close_(net, 10, &n);
  printf("%d %s\n", status == NET_FAILED && n == -1, net_error());
  if (net_forward(net, x, 2, 0.5f, &y, &rows) != NET_OK)
    return 3;

  nested_model *nested;
  const uint16_t ones[6] = {0x3f80, 0x3f80, 0x3f80, 0x3f80, 0x3f80, 0x3f80};
  float *sum;
  uint16_t *same;
  if (nested_open(&nested, NULL) ||
      nested_forward(nested, y, rows * 3, y, rows * 3, ones, 6, &sum, &n, &same, &rows))
    return 4;
  for (int i = 0; i < n; ++i)
    printf("%.9g ", sum[i]);
  net_free(y);
  nested_free(sum);
  nested_free(same);
  net_close(net);
  nested_close(nested);
  return 0;
}
