// Turns an index into bytes for the cache, and back. Only the program that wrote the bytes reads
// them, and only once they have passed their checksums, so values are copied as they lie in memory.
//
// A type lists its members once, for both directions:
//   void Archive(auto& archive) { archive(starts, damage); }
#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace feedline::engine {

// Visits the parts of values. `Derived` has Bytes, which copies memory, and Count, which passes the
// size of a container.
template <typename Derived>
class Archiver {
 public:
  void operator()(auto&... values) { (Visit(values), ...); }

 private:
  friend Derived;

  Archiver() = default;
  Derived& self() { return static_cast<Derived&>(*this); }

  template <typename T>
  void Visit(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      self().Bytes(&value, sizeof(value));
    } else if constexpr (requires { value.Archive(*this); }) {
      value.Archive(*this);
    } else if constexpr (requires { typename T::mapped_type; }) {
      std::vector<typename T::key_type> keys;
      keys.reserve(value.size());
      for (const auto& [key, mapped] : value) keys.push_back(key);
      Visit(keys);
      for (const auto& key : keys) Visit(value[key]);
    } else {
      if (const size_t count = self().Count(value.size()); count != value.size())
        value.resize(count);
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        if (!value.empty()) self().Bytes(value.data(), value.size() * sizeof(value[0]));
      } else {
        for (auto& element : value) Visit(element);
      }
    }
  }
};

// Does not change `value`.
template <typename T>
std::string ToArchive(T& value) {
  struct Writer : Archiver<Writer> {
    Writer() = default;
    void Bytes(const void* from, size_t count) {
      out.append(static_cast<const char*>(from), count);
    }
    size_t Count(size_t count) {
      Bytes(&count, sizeof(count));
      return count;
    }
    std::string out;
  } writer;
  writer(value);
  return std::move(writer.out);
}

// Returns nothing if there are no bytes, or they are too few or too many for a T.
template <typename T>
std::optional<T> FromArchive(const std::optional<std::string>& bytes) {
  if (!bytes) return std::nullopt;
  struct Reader : Archiver<Reader> {
    Reader() = default;
    void Bytes(void* to, size_t count) {
      is_short |= count > rest.size();
      if (is_short) return;
      std::memcpy(to, rest.data(), count);
      rest.remove_prefix(count);
    }
    size_t Count(size_t count) {
      Bytes(&count, sizeof(count));
      is_short |= count > rest.size();
      return is_short ? 0 : count;
    }
    std::string_view rest;
    bool is_short = false;
  } reader;
  reader.rest = *bytes;
  T value{};
  reader(value);
  if (reader.is_short || !reader.rest.empty()) return std::nullopt;
  return value;
}

}  // namespace feedline::engine
