#include "../host/peaks.cpp"
