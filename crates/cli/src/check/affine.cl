// The kernel of `zeal check`. `regenerate.sh` compiles it to affine.spv. More rounds make it slower.
kernel void affine(global uint *to, global const uint *from, uint factor, uint offset, uint rounds) {
  uint value = from[get_global_id(0)];
  for (uint round = 0; round < rounds; round++) {
    value = value * factor + offset;
  }
  to[get_global_id(0)] = value;
}
