// Linked into SYCL programs that the 2025.3 compiler builds for a 2026 runtime. That runtime's
// description of a device image has no manifest, so each one is rewritten as it is registered.
#include <cstdint>

namespace {

struct Identity {
  std::uint16_t version;
  std::uint8_t offload_kind, format;
  const char *target, *compile_options, *link_options;
};

struct Range {
  const void *begin, *end;
};

struct Contents {
  Range binary, entries, properties;
};

struct Image2025 {
  Identity identity;
  Range manifest;
  Contents contents;
};

struct Image2026 {
  Identity identity;
  Contents contents;
};

template <class Image> struct Library {
  std::uint16_t version, count;
  Image *images;
  Range host_entries;
};

constexpr std::uint16_t IMAGE_VERSION_2026 = 3;

} // namespace

extern "C" void __real___sycl_register_lib(Library<Image2026> *);

// The runtime keeps these pointers until the process ends, so the copies are never freed.
extern "C" void __wrap___sycl_register_lib(const Library<Image2025> *library) {
  auto *images = new Image2026[library->count];
  for (int i = 0; i < library->count; ++i) {
    images[i] = {library->images[i].identity, library->images[i].contents};
    images[i].identity.version = IMAGE_VERSION_2026;
  }
  __real___sycl_register_lib(new Library<Image2026>{library->version, library->count, images, {}});
}

extern "C" void __wrap___sycl_unregister_lib(const Library<Image2025> *) {}
