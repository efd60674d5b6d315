/* Finds the MPI library's functions, and the code that stands between the program and them. */
#include "layer.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#if __has_include(<execinfo.h>)
#include <execinfo.h>
#else
static int backtrace(void **frames, int most) { return (void)frames, (void)most, 0; }
#endif

#define ERROR_OTHER 15
#define MOST_GO_BETWEENS 16
#define MOST_FRAMES 16

/* Bindings for other languages, other tools, and the layer itself. */
static struct span go_betweens[MOST_GO_BETWEENS];
static size_t go_between_count;

/* AddressSanitizer would end any program that has a library loaded before its own. */
EXPORTED const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

static bool is_ours(const void *address) {
  Dl_info its, ours;
  return dladdr(address, &its) && dladdr(&layer, &ours) && its.dli_fbase == ours.dli_fbase;
}

/* Looks in a loaded object and all that it needs. One that has the symbol is kept from being unloaded. */
static void *find_from(const char *path, const char *name) {
  void *object = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  void *symbol = object ? dlsym(object, name) : NULL;
  if (symbol && !is_ours(symbol)) return symbol;
  if (object) dlclose(object);
  return NULL;
}

struct nth_object { size_t skip; const char *path; };

static int note_nth(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *data) {
  struct nth_object *nth = data;
  nth->path = object->dlpi_name;
  return nth->skip-- == 0;
}

/* An interpreter loads MPI privately, where RTLD_NEXT does not look. */
void *find_symbol(const char *name, word caller) {
  void *symbol = dlsym(RTLD_NEXT, name);
  Dl_info info;
  if (!symbol && dladdr((void *)caller, &info)) symbol = find_from(info.dli_fname, name);
  for (size_t index = 0; !symbol; index++) {
    struct nth_object nth = {index, NULL};
    if (!dl_iterate_phdr(note_nth, &nth)) break;
    symbol = find_from(nth.path, name);
  }
  dlerror();
  return symbol;
}

/* For a program that has no MPI, and calls whatever it finds under MPI's names. */
static int absent(void) { return ERROR_OTHER; }

void *link_entry(struct entry *entry, word caller) {
  void *library = find_symbol(entry->profiling_name, caller), *plain = find_symbol(entry->profiling_name + 1, caller);
  if (!library && !plain) return (void *)absent;
  if (!library) library = plain;
  __atomic_store_n(&entry->tool, plain == library ? NULL : plain, __ATOMIC_RELAXED);
  __atomic_store_n(&entry->library, library, __ATOMIC_RELEASE);
  __atomic_store_n(&entry->untooled, plain && plain != library ? NULL : library, __ATOMIC_RELEASE);
  return library;
}

static bool is_binding(const char *path) {
  static const char *const starts[] = {"libmpi_", "libmpich", "libmpifort", "libmpicxx"};
  const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
  for (size_t each = 0; each < sizeof starts / sizeof *starts; each++)
    if (!strncmp(name, starts[each], strlen(starts[each]))) return true;
  return false;
}

struct landmarks { word library, first_tool, next_tool; };

static int note_code(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *data) {
  const struct landmarks *marks = data;
  for (int each = 0; each < object->dlpi_phnum; each++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[each];
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
    struct span code = {object->dlpi_addr + segment->p_vaddr, segment->p_memsz};
    bool is_tool = holds(code, marks->first_tool) || holds(code, marks->next_tool) || holds(code, (word)absent);
    bool is_program = !*object->dlpi_name;
    if (holds(code, marks->library))
      layer.library = code;
    else if (!is_program && (is_tool || is_binding(object->dlpi_name)) && go_between_count < MOST_GO_BETWEENS)
      go_betweens[go_between_count++] = code;
  }
  return 0;
}

void survey_code(word library, word caller) {
  struct landmarks marks = {library, (word)dlsym(RTLD_DEFAULT, "MPI_Send"), (word)find_symbol("MPI_Send", caller)};
  dl_iterate_phdr(note_code, &marks);
}

static bool is_go_between(word address) {
  for (size_t each = 0; each < go_between_count; each++)
    if (holds(go_betweens[each], address)) return true;
  return false;
}

/* The return address in the program's own code. */
word call_site(word caller) {
  if (!is_go_between(caller)) return caller;
  void *frames[MOST_FRAMES];
  for (int each = 0, count = backtrace(frames, MOST_FRAMES); each < count; each++)
    if (!is_go_between((word)frames[each])) return (word)frames[each];
  return 0;
}
