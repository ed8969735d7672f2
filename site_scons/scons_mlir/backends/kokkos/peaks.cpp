#include "../cpu/peaks.cpp"
