// The ready kernels of the UR-level tests. Each is described by the method that launches it.

kernel void empty(void) {}

kernel void set(global uint *data, uint value) { data[get_global_id(0)] = value; }

kernel void add(global uint *data, uint value) { data[get_global_id(0)] += value; }

kernel void affine(global uint *to, global const uint *from, uint factor, uint offset) {
  to[get_global_id(0)] = from[get_global_id(0)] * factor + offset;
}

kernel void slow_set(global uint *data, uint value, uint rounds) {
  for (volatile uint round = 0; round < rounds; round++) {
  }
  data[get_global_id(0)] = value;
}

kernel void spin(volatile global atomic_uint *flag) {
  while (!atomic_load_explicit(flag, memory_order_acquire, memory_scope_all_svm_devices)) {
  }
}
