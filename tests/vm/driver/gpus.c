// What only a kernel driver can do: count who holds each GPU, log as the kernel, and keep a process from dying.
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#define GPUS 2

static struct miscdevice gpus[GPUS];
static int holders[GPUS];
static DEFINE_MUTEX(counting);
module_param_array(holders, int, NULL, 0444);

static int count(struct file *file, int change)
{
	mutex_lock(&counting);
	holders[(struct miscdevice *)file->private_data - gpus] += change;
	mutex_unlock(&counting);
	return 0;
}

static int hold(struct inode *inode, struct file *file) { return count(file, 1); }
static int let_go(struct inode *inode, struct file *file) { return count(file, -1); }

static ssize_t hang(struct file *file, char __user *to, size_t size, loff_t *at)
{
	for (;;)
		schedule_timeout_uninterruptible(MAX_SCHEDULE_TIMEOUT);
	return 0;
}

static ssize_t log_line(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	char line[256] = "";

	if (size >= sizeof(line) || copy_from_user(line, from, size))
		return -EINVAL;
	pr_err("%s\n", strim(line));
	return size;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE, .open = hold, .release = let_go, .read = hang, .write = log_line,
};

static int __init load(void)
{
	int error = 0;

	for (int index = 0; index < GPUS && !error; index++) {
		gpus[index] = (struct miscdevice){
			.minor = MISC_DYNAMIC_MINOR, .name = kasprintf(GFP_KERNEL, "nvidia%d", index), .fops = &operations,
		};
		error = misc_register(&gpus[index]);
	}
	return error;
}

module_init(load);
MODULE_LICENSE("Apache-2.0");
