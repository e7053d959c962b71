// The only unit in which compilers describe this class of objects.c in full.
namespace store
{
struct counted {
	long references;
	char flag;
	virtual void touch();
};

void counted::touch()
{
}
}
